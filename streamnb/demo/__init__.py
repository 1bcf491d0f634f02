"""`streamnb demo`: a scenario played to a real worker, and its live view."""
