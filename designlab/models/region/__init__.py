"""Where runs may be, when the possible runs are not listed: ranges, mixtures and conditions."""
