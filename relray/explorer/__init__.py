"""An output to look at: the web page of `relray explore`, and the picture of `relray show`."""
