"""The pytest plugin. It loads in every project, so it imports no NumPy or framework until it is used."""

pytest_plugins = ["opbench.plugin.against_base", "opbench.plugin.selection", "opbench.plugin.fixtures"]
