"""The reference: a mixture of normalising flows, and how it is fitted to draws."""
