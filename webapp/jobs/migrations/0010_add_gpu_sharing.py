from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0009_add_precomputed_outcome"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="shares_gpu",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="gpus",
            field=models.FloatField(default=0),
        ),
    ]
