"""The five interfaces (model, walkers, move, observable and method), and what they all share."""
