"""The models of the mean, behind one interface: `posterior.py`."""
