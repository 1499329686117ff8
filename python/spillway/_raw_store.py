"""Where the pickles that releases up to 0.2.0 stored look for `BlockInfo`."""

from spillway._client.block_info import BlockInfo as BlockInfo
