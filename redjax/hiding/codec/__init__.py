"""`dra` and `dra_robust`: our own codec."""
