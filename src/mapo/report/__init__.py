"""Results as people and programs read them: a terminal report and a JSON document for each."""
