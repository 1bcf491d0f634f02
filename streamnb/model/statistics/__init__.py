"""What adds and subtracts: the sufficient statistics of the classes."""
