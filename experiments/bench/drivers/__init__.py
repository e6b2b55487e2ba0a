"""What runs inside a cell's process. A module imports only what its own library has."""
