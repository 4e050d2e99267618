"""A `sitecustomize.py` with which video of one width crashes a worker, as a bug in FFmpeg would."""

POISON_WIDTH = 328
CRASHING_DECODER = f"""
import os, resource, signal, sys

if {{"sightd.daemon.workers", "worker"}} & set(sys.orig_argv):
    from sightd.pipeline.video import PacketDecoder

    decode = PacketDecoder.decode

    def crashing(self, packet):
        if self.codec.width == {POISON_WIDTH}:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        return decode(self, packet)

    PacketDecoder.decode = crashing
"""
