"""`upload.py URL TYPE FILE` sends a file as urllib does, in chunks."""

import sys
from urllib.request import Request, urlopen

url, content_type, path = sys.argv[1:]
with open(path, "rb") as file:
    answer = urlopen(Request(url, file, {"Content-Type": content_type}))
    print(answer.read().decode(), end="")
