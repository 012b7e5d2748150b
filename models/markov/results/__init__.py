"""What the draws and the evidences say."""
