"""The search distributions, behind one interface: `family.py`."""
