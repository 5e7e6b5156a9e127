"""What any InfiniBand subnet shows, whoever manages it."""
