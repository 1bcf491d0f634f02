"""What operators do to a cluster from outside. None of it runs in a worker."""
