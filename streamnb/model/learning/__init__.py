"""Takes labeled samples into the statistics, and keeps those that fits and corrections need."""
