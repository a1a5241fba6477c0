"""The embedding methods' costs, one method a file."""
