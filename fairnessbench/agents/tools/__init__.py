"""The tools that an agent may call. A tool is a class: its fields are its arguments."""
