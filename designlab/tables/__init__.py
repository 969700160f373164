"""Tables: their files, the types of their columns, and expressions over them."""
