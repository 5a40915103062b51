"""Rules that find confident examples of the ASPRS classes in an aerial survey."""
