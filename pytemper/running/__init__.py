"""From a job to its result: defaults, job files, the driver, stopping and progress."""
