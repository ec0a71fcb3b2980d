from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0007_add_bundles"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["job", "bytes", "seconds", "gpus"], name="attempt_usage"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["state", "stage", "queue", "gpus", "work", "seconds", "seconds_left"],
                name="job_durations",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "id", "attempt", "seconds"], name="job_versions"),
        ),
    ]
