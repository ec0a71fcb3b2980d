from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0008_add_covering_indexes"),
    ]

    operations = [
        migrations.AlterField(
            model_name="attempt",
            name="outcome",
            field=models.TextField(
                blank=True,
                choices=[
                    ("done", "Done"),
                    ("stopped", "Stopped"),
                    ("failed", "Failed"),
                    ("crashed", "Crashed"),
                    ("superseded", "Superseded"),
                    ("precomputed", "Precomputed"),
                ],
            ),
        ),
    ]
