"""Fetches traces from S3, or from a store that speaks its protocol, into a private folder."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from pyarrow import fs

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import is_litter
from crowdveil.model.progress import tracked
from crowdveil.read.archives import make_room, mirrored
from crowdveil.read.files import traces_among

S3 = re.compile("s3[an]?://")
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"


def fetched(url: str, scratch: Path) -> list[Path]:
    """An object, those under a prefix, or those that a glob matches."""
    key = S3.sub("", url).rstrip("/")
    if "@" in key.partition("/")[0] or ":" in key.partition("/")[0]:
        raise InputError("Give S3's keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
    try:
        with _store(key.partition("/")[0]) as store:
            found = _objects(store, key)
            if not found:
                raise InputError(f"There is nothing at {url}. Check the URL.")
            places = {mirrored(Path("/", each.path), scratch): each for each in found}
            files = list(places) if found[0].path == key else traces_among(list(places), url)
            if len(places) < len(found):
                raise InputError(f"Several objects under {url} have the same path. Rename one.")
            for file, each in tracked("Fetching the traces", list(places.items())):
                make_room(each.size, url, file.parent)
                with store.open_input_file(each.path) as source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 24)
    except OSError as error:
        raise InputError(
            f"{url} cannot be read: {error}. Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, "
            f"AWS_REGION and any AWS_ENDPOINT_URL. An EC2 role needs {_NO_METADATA}=false."
        ) from error
    return files


def _objects(store: fs.FileSystem, key: str) -> list[fs.FileInfo]:
    parts = key.split("/")
    plain = next((at for at, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    if plain == len(parts) and (one := store.get_file_info(key)).is_file:
        return [one]
    listed = store.get_file_info(fs.FileSelector("/".join(parts[:plain]), True, recursive=True))
    return [
        each
        for each in listed
        if each.is_file
        and len(own := each.path.split("/")) >= len(parts)
        and all(map(fnmatchcase, own, parts))
        and not is_litter(Path(*own[plain:]))
    ]


@contextmanager
def _store(bucket: str) -> Iterator[fs.FileSystem]:
    """Amazon's library would ask the machine's metadata address for keys. Not unless told to."""
    setting, told = os.environ.get, _NO_METADATA in os.environ
    os.environ.setdefault(_NO_METADATA, "true")
    try:
        endpoint = setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL")
        region = setting("AWS_REGION") or setting("AWS_DEFAULT_REGION")
        region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
        yield fs.S3FileSystem(region=region, endpoint_override=endpoint)
    finally:
        if not told:
            del os.environ[_NO_METADATA]
