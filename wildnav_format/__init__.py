"""The dataset format, shared by the factory and the training package: schemas, labels, the camera model, the reader."""
