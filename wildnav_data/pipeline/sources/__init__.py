"""From the sources that a user names to files with content ids."""
