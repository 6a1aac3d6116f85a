"""The fixtures `measure` and `case` come from the opbench plugin, so that any project has them."""

pytest_plugins = ["pytester"]
