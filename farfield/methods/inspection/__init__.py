"""Finding defects from good samples and a few labeled defects. It serves `adapt` alone.

1. Patches. A patch has DINOv2's tokens after half, three quarters and all of the blocks, each of
   unit length. At each depth l, a token is kept as its coordinates z on the good patches' 96
   principal axes, and the length r of the rest.

2. The bank has all patches of 16 good images. Each further image gives the patches that are
   farthest from these, so that the bank at most doubles. Each depth has its own search, which
   leaves out the image itself and its near copies:

       d_l(p) = min_b ½ (|z_p - z_b|² + r_p² + r_b²)        novelty(p) = Σ_l d_l(p)

   An image is then kept as its 48 most novel patches. Those of the target's labeled good images
   are a second, small bank, so a new label needs no new search of all patches.

3. The classifier c(p) is Fisher's discriminant on (z, d), of the good images' kept patches against
   each defective image's highest. An image's peak is a mean of its ten highest patches, in which
   the k-th has the weight 1 / k. Its score is the peak of

       novelty(p) / σ_novelty + w · c(p) / σ_c        w = n / (n + 4) · min(4, 1.5 m_c / m_novelty)

   σ is the deviation of the good images' peaks, and m the median peak of the n defects, in σ above
   the good ones' mean. Both come from images that c has not seen.

4. The threshold for a share α of false alarms is the ⌊α (g + 1)⌋-th highest held-out score of g
   good images, since a new good image is as likely to take any rank among them.

5. Kinds. A patch resembles a kind by log(novelty / its distance to the nearest of the three highest
   patches of each defect of that kind). An image gets the kind that its own three resemble most. It
   is `anomalous` if that is below both 0 and the lower quartile among labeled defects of one kind.

6. Another domain shows in the median d_l of an image. If at every depth it is 1.3 times the good
   images' in three quarters of the target, the 16 least novel of 48 target images join the bank.
   Without enough labels, the lowest group of the target's scores then sets the threshold.
"""
