"""The stages that ask the teacher. A build without one imports none of this."""
