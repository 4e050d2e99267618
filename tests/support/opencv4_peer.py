"""Runs in OpenCV 4's environment and answers `tests.support.opencv4`, a line of JSON for each image."""

import functools
import json
import sys
import time

import cv2
import numpy as np

cv2.setNumThreads(1)
load = functools.cache(cv2.CascadeClassifier)
print(json.dumps([cv2.__version__, cv2.data.haarcascades]), flush=True)
while line := sys.stdin.buffer.readline():
    path, (height, width), min_neighbours, min_size = json.loads(line)
    grey = np.frombuffer(sys.stdin.buffer.read(height * width), np.uint8).reshape(height, width)
    cascade = load(path)
    start = time.thread_time()
    found, neighbours = cascade.detectMultiScale2(grey, 1.1, min_neighbours, minSize=(0, min_size))
    seconds = time.thread_time() - start
    print(
        json.dumps([np.reshape(found, (-1, 4)).tolist(), np.ravel(neighbours).tolist(), seconds]), flush=True
    )
