"""The parts of a Site, one module for each section of intent."""
