"""The commands' arguments, apart from the commands so that help imports nothing heavy."""
