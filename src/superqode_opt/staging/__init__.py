"""The run record, its reports, and adoption."""
