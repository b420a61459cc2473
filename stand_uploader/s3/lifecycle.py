"""A bucket's lifecycle rules, kept as raw XML.

The SDK's model drops filters that it does not know, and a rule without its filter deletes more.
"""

from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement


class Rule(NamedTuple):
    """After how many days the server deletes what lies under `prefix`."""

    id: str
    prefix: str
    object_days: int | None = None
    old_version_days: int | None = None
    unfinished_upload_days: int | None = None
    lone_delete_markers: bool = False  # those with no version left behind them; not together with `object_days`

    def to_xml(self) -> Element:
        rule = Element("Rule")
        SubElement(rule, "ID").text = self.id
        SubElement(rule, "Status").text = "Enabled"
        SubElement(SubElement(rule, "Filter"), "Prefix").text = self.prefix
        for action, field, days in (
            ("Expiration", "Days", self.object_days),
            ("NoncurrentVersionExpiration", "NoncurrentDays", self.old_version_days),
            ("AbortIncompleteMultipartUpload", "DaysAfterInitiation", self.unfinished_upload_days),
        ):
            if days:
                SubElement(SubElement(rule, action), field).text = str(days)
        if self.lone_delete_markers:
            SubElement(SubElement(rule, "Expiration"), "ExpiredObjectDeleteMarker").text = "true"
        return rule


class Lifecycle:
    def __init__(self, xml: bytes = b"<LifecycleConfiguration/>") -> None:
        self._root = ElementTree.fromstring(xml)
        for element in self._root.iter():
            element.tag = element.tag.rpartition("}")[2]

    def to_bytes(self) -> bytes:
        return bytes(ElementTree.tostring(self._root))

    def has(self, rule_id: str) -> bool:
        return self._find(rule_id) is not None

    def object_days(self, rule_id: str) -> int | None:
        days = self._root.findtext(f"Rule[ID='{rule_id}']/Expiration/Days")
        return int(days) if days else None

    def expiring_old_versions(self) -> set[str]:
        """The ids of the enabled rules that delete old versions."""
        rules = self._root.findall("Rule[Status='Enabled'][NoncurrentVersionExpiration]")
        return {rule.findtext("ID", "") for rule in rules}

    def put(self, rule: Rule) -> None:
        """Replaces the rule with the same id, and leaves the others as they are."""
        if (former := self._find(rule.id)) is not None:
            self._root.remove(former)
        self._root.append(rule.to_xml())

    def _find(self, rule_id: str) -> Element | None:
        return self._root.find(f"Rule[ID='{rule_id}']")
