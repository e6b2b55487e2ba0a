"""Fetching a published set's files, and proving that they are the publisher's."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nearhop.data.atomic import atomic_folder
from nearhop.errors import NearhopError


@dataclass(frozen=True)
class Publication:
    """The address of a folder of files, and the SHA-256 of each by its name."""

    url: str
    sha256: Mapping[str, str]


def fetch(publication: Publication, folder: Path) -> None:
    """Verify the files that `folder` has and download the rest. A damaged file is never replaced.

    `$NEARHOP_MIRROR`, if set, stands in for the publisher's address.
    """
    url = (os.environ.get("NEARHOP_MIRROR") or publication.url).rstrip("/")
    for name, sha256 in publication.sha256.items():
        if os.path.exists(folder / name):
            _verify(folder / name, sha256)
    for name in _missing(publication, folder):
        import pooch

        try:
            pooch.retrieve(
                f"{url}/{name}", publication.sha256[name], name, folder, progressbar=True
            )
        except (OSError, ValueError) as error:
            raise NearhopError(
                f"could not download {name} ({_cause(error)}); get "
                f"{', '.join(_missing(publication, folder))} from {url} and put them in {folder}, "
                "or set NEARHOP_DATA to a folder that has the set"
            ) from error


def fetch_zip(url: str, folder: Path) -> None:
    """Download NAME.zip, and make `folder` the folder NAME in it, whole or not at all.

    The publisher gives no checksum, so only the archive's own CRCs are checked.
    """
    import pooch

    address, _, name = url.rpartition("/")
    url = f"{(os.environ.get('NEARHOP_MIRROR') or address).rstrip('/')}/{name}"
    with atomic_folder(folder) as new:
        archive, unpacked = new.with_name(name), new.with_name("unpacked")
        try:
            pooch.HTTPDownloader(progressbar=True)(url, str(archive), None)
            with zipfile.ZipFile(archive) as opened:
                opened.extractall(unpacked)
            (unpacked / archive.stem).replace(new)
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            cause = _cause(error) if isinstance(error, OSError) else "it arrived damaged"
            raise NearhopError(
                f"could not download {name} ({cause}); get {url} and unpack its folder as "
                f"{folder}, or set NEARHOP_DATA to a folder that has the set"
            ) from error


def _missing(publication: Publication, folder: Path) -> list[str]:
    return [name for name in publication.sha256 if not os.path.exists(folder / name)]


def _verify(path: Path, sha256: str) -> None:
    try:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise NearhopError(f"cannot read {path}: {error.strerror}; check the file") from error
    if found != sha256:
        raise NearhopError(
            f"{path} is truncated or damaged: its checksum is not the publisher's; delete it to "
            "have it downloaded again, or, if you changed it, load its folder by path"
        )


def _cause(error: OSError | ValueError) -> str:
    if not isinstance(error, OSError):
        return "its checksum is not the publisher's"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    return error.strerror or type(error).__name__
