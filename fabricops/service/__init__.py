"""Taking links out of service, and putting them back."""
