"""What the loop does with a batch, and how its results are delivered."""
