"""Run sheets: their columns, and how they are made, read, pooled and kept from harm."""
