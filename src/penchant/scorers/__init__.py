"""The sources of evidence for a list, behind one protocol. They know no raw ids."""
