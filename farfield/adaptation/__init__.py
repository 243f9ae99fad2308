"""From a configuration and labels to an Adaptation, and the folder that it is saved in."""
