"""Search methods. They see only arrays in standardized coordinates; `base` has the contract."""
