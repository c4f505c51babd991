"""BWP-Det, an anchor-free detector of rotated objects in aerial images, built on rotloss."""
