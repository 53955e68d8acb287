"""The bias scan as a web page on this computer, for people who do not use a terminal."""
