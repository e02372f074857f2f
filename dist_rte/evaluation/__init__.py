"""Link prediction and triple classification. Each worker judges its own rows."""
