"""The folders of `claude plugin eval`."""
