"""Run by NetBox's own Python: fill an empty database, and serve it on the socket whose descriptor is given."""

import gc
import json
import secrets
import sys
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from gunicorn.app.base import BaseApplication


def make_schema():
    """From the models, since the migrations take eleven minutes. Filters need the triggers that those install."""
    with connection.cursor() as cursor:
        cursor.execute("create extension ltree; create collation natural_sort (provider=icu, locale='und-u-kn-true')")
    steps = [step for _, each in sorted(MigrationLoader(None).disk_migrations.items()) for step in each.operations]
    settings.MIGRATION_MODULES = {app.label: None for app in apps.get_app_configs()}
    call_command("migrate", run_syncdb=True, skip_checks=True, verbosity=0)
    with connection.schema_editor() as editor:
        for step in steps:
            if type(step).__name__ in ("InstallLtreeTriggers", "InstallDenormalizationTrigger"):
                step.database_forwards(None, editor, None, None)


def make_tokens():
    """The administrator's; one with the rights that the manual asks for; and one that may view no cables."""
    from core.models import ObjectType
    from users.models import ObjectPermission, Token, User

    def token(user, writes):
        made = Token(user=user, write_enabled=writes)
        made.save()
        return f"nbt_{made.key}.{made.token}"

    password = secrets.token_hex()
    tokens = {"admin": token(User.objects.create_superuser("admin", password=password), True), "password": password}
    viewed = ["device", "interface", "ipaddress", "cable", "cabletermination"]
    for name, models in (("reader", viewed), ("blinkered", viewed[:3])):
        user = User.objects.create_user(name)
        permission = ObjectPermission.objects.create(name=name, actions=["view"])
        permission.users.add(user)
        permission.object_types.set(ObjectType.objects.filter(app_label__in=("dcim", "ipam"), model__in=models))
        tokens[name] = token(user, False)
    return tokens


def make_large_site():
    """1,250 nodes with 8 rails on 200 leaves. The API would take a quarter of an hour to enter their 10,000 cables."""
    from dcim import models
    from dcim.utils import object_to_path_node
    from django.contrib.contenttypes.models import ContentType

    site = models.Site.objects.create(name="large", slug="large")
    maker = models.Manufacturer.objects.create(name="large", slug="large")
    common = {
        "site": site,
        "device_type": models.DeviceType.objects.create(manufacturer=maker, model="large", slug="large"),
        "role": models.DeviceRole.objects.create(name="large", slug="large"),
    }

    def many(model, values):
        return model.objects.bulk_create([model(**each) for each in values], batch_size=2000)

    nodes = many(models.Device, ({"name": f"node{n:04}", **common} for n in range(1250)))
    leaves = many(models.Device, ({"name": f"rail{n:03}", **common} for n in range(200)))
    cables = many(models.Cable, ({} for _ in range(10_000)))
    ends = []
    for number, cable in enumerate(cables):
        node, rail = divmod(number, 8)
        group, port = divmod(node, 50)
        ends.append({"device": nodes[node], "name": f"rail{rail}", "cable": cable, "cable_end": "A"})
        ends.append({"device": leaves[8 * group + rail], "name": f"swp{port + 1}", "cable": cable, "cable_end": "B"})
    paths = many(models.CablePath, ({"_nodes": [], "is_active": True, "is_complete": True} for _ in ends))
    kind = {"type": "400gbase-x-osfp"}
    ports = many(models.Interface, (end | kind | {"_path": path} for end, path in zip(ends, paths, strict=True)))
    content = ContentType.objects.get_for_model(models.Interface)
    fields = ("cable", "cable_end", "termination_id", "_device", "termination_type")
    rows = ((port.cable, port.cable_end, port.pk, port.device, content) for port in ports)
    many(models.CableTermination, (dict(zip(fields, row, strict=True)) for row in rows))
    for at, (port, path) in enumerate(zip(ports, paths, strict=True)):
        path._nodes = [object_to_path_node(each) for each in (port, port.cable, ports[at ^ 1])]
        path.path = [[node] for node in path._nodes]
    replacing = {"update_conflicts": True, "unique_fields": ["id"], "update_fields": ["path", "_nodes"]}
    models.CablePath.objects.bulk_create(paths, batch_size=2000, **replacing)
    with connection.cursor() as cursor:
        cursor.execute("analyze")


class Server(BaseApplication):
    def load_config(self):
        options = {"bind": f"fd://{sys.argv[1]}", "timeout": 0, "graceful_timeout": 0, "accesslog": "access.log"}
        for key, value in (options | {"access_log_format": "%(m)s %(U)s"}).items():
            self.cfg.set(key, value)
        if "control_socket_disable" in self.cfg.settings:
            self.cfg.set("control_socket_disable", True)

    def load(self):
        from netbox.wsgi import application

        return application


gc.set_threshold(200_000, 30, 100)  # a page is many objects that stay until it is sent
django.setup()
make_schema()
make_large_site()
Path("tokens.json").write_text(json.dumps(make_tokens()))
connection.close()
Server().run()
