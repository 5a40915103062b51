"""The default method for scans."""
