import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("studies", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StudySummary",
            fields=[
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="summary",
                        serialize=False,
                        to="studies.study",
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("unfinished", "Unfinished"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="unfinished",
                        max_length=10,
                    ),
                ),
                ("attempt_id", models.BigIntegerField(default=0)),
                ("ended", models.DateTimeField(null=True)),
                ("recorded", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("revision", models.IntegerField(default=0)),
                ("observed_revision", models.IntegerField(default=0)),
                ("headline", models.TextField(blank=True)),
                ("headline_key", models.CharField(blank=True, max_length=60)),
            ],
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("last_load", models.DateTimeField()),
                ("new_since", models.DateTimeField()),
            ],
        ),
    ]
