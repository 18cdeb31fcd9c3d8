def test_lightning_still_has_the_private_method_that_is_turned_off():
    from lightning import Trainer

    assert callable(Trainer(barebones=True).fit_loop.epoch_loop._broadcast_sigterm_tensor)
