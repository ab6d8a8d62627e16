"""wildnav-flows serve: the server and the deployments."""
