"""Finds the intervals of a video that duplicate other footage. The phases, in order:

1. thumbnail    thumbnails.py     shrink each frame to 24x14 grey pixels
2. hash         hashes.py         a 32-bit hash of how the thumbnails change over three seconds
3. index        index.py          the hashes of all originals, in one sorted array
4. candidates   index.py          places where two hashes of an original recur at the same distance
5. align        alignment.py      fit the time offset, speed, crop and tone of a candidate
6. verify       verification.py   grow the match, and reject another walk down the same street

duplicates.py turns candidates into `duplicate` spans. A removed video leaves no thumbnails, so fingerprint.py verifies
its copies by hashes alone. Imported recordings keep their images exactly, and use the simpler image_hashes.py.
"""
