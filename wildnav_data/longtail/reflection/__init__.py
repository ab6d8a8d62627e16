"""Why the policy failed on each hard episode. Nothing here is told how large an error was."""
